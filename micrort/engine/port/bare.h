/* No operating system. Threads that are lent wait by spinning, and only Python's profiles need the clock. */
#pragma once

#define yield_cpu() (void)0
#define nanoseconds() 0
