/* Windows. Only Python's profiles need the clock. */
#pragma once

__declspec(dllimport) int __stdcall SwitchToThread(void); /* All of <windows.h> would bring too many names. */

#define yield_cpu() (void)SwitchToThread()
#define nanoseconds() 0
