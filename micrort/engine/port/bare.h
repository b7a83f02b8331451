/* No operating system. Threads that are lent wait by spinning, and with no clock every run takes them all. */
#pragma once

#define yield_cpu() (void)0
#define nanoseconds() 0
