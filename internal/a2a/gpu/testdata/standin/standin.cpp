// The parts of the stand-in are compiled as one, since most of that time goes to the headers.
#include "collectives.h"
#include "stream.h"
#include "tracing.h"
