/* Around a prange, Cython releases the GIL if it is held. Here there is none to hold. The build keeps these local. */
#pragma once

int PyGILState_Check(void) { return 0; }
PyThreadState *_PyThreadState_UncheckedGet(void) { return NULL; }
PyThreadState *PyEval_SaveThread(void) { return NULL; }
void PyEval_RestoreThread(PyThreadState *state) { (void)state; }
