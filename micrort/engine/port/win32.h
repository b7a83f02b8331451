/* Windows. With no clock, every run takes all its threads. */
#pragma once

__declspec(dllimport) int __stdcall SwitchToThread(void); /* All of <windows.h> would bring too many names. */

#define yield_cpu() (void)SwitchToThread()
#define nanoseconds() 0
