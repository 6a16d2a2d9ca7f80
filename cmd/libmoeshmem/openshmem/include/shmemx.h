/* OpenSHMEM requires this header for a library's extensions. This library has none. */
#include "shmem.h"
