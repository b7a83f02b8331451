#include "${name}_options.h"
#include "micrort/$source"
