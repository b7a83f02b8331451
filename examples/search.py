"""Finds the lines of a text file that are nearest in meaning to a question, with the sentence embedder MiniLM.

    pip install huggingface_hub "tokenizers>=1"
    python examples/search.py notes.txt "How do I get my money back?"

The model (90 MB, Apache-2.0) comes from Hugging Face, unless --model names a folder that holds it.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, Truncation

import micrort

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MODEL, TOKENIZER = "onnx/model.onnx", "tokenizer.json"
MAX_TOKENS = 256


class Embedder:
    def __init__(self, folder: Path | None) -> None:
        self.model = micrort.load(fetch(MODEL, folder))
        self.tokenizer = Tokenizer.from_file(str(fetch(TOKENIZER, folder))).compile()

    def __call__(self, text: str) -> np.ndarray:
        """Return the mean of the tokens' embeddings, with a length of 1."""
        # A new length costs micrort next to nothing, so padding would only be more work.
        tokens = self.tokenizer.encode(text, padding=None, truncation=Truncation(MAX_TOKENS))
        feeds = {
            "input_ids": [tokens.ids],
            "attention_mask": [tokens.attention_mask],
            "token_type_ids": [tokens.type_ids],
        }
        mean = self.model.run(feeds)["last_hidden_state"][0].mean(axis=0)
        return mean / np.linalg.norm(mean)


def fetch(name: str, folder: Path | None) -> Path:
    if folder is None:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(REPOSITORY, name))
    if not (folder / name).is_file():
        sys.exit(f"search.py: {folder} has no {name}")
    return folder / name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="UTF-8 text, with a sentence on each line")
    parser.add_argument("question")
    parser.add_argument("--top", type=int, default=3, help="how many lines to show")
    parser.add_argument("--model", metavar="FOLDER", type=Path, help=f"holds {MODEL} and {TOKENIZER}")
    args = parser.parse_args()

    lines = [line for line in args.file.read_text("utf-8").splitlines() if line.strip()]
    embed = Embedder(args.model)
    question = embed(args.question)
    ranking = sorted(((embed(line) @ question, line) for line in lines), reverse=True)
    for likeness, line in ranking[: args.top]:
        print(f"{likeness:.2f}  {line}")


if __name__ == "__main__":
    try:
        main()
    except (micrort.MicrortError, OSError, UnicodeError) as error:
        sys.exit(f"search.py: {error}")
