#include "textflag.h"

#define SYS_write 1
#define SYS_exit_group 231
#define FATAL(errno) CMPQ AX, $-errno; JEQ fatal

// This is write(2) for C callers, except that a failing disk ends the process with
// the errno as its exit code. It runs on the library's threads and in its signal
// handlers, where Go code cannot.
TEXT guardedWrite<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ  $SYS_write, AX
	SYSCALL
	TESTQ AX, AX
	JMI   failed
	RET

failed:
	FATAL(5)   // EIO
	FATAL(27)  // EFBIG
	FATAL(28)  // ENOSPC
	FATAL(30)  // EROFS
	FATAL(116) // ESTALE
	FATAL(122) // EDQUOT

	// Nothing was written, so libc can try again and set errno.
	MOVQ ·libcWrite(SB), AX
	JMP  AX

fatal:
	NEGQ AX
	MOVQ AX, DI
	MOVQ $SYS_exit_group, AX
	SYSCALL
	RET

DATA  ·guardedWrite(SB)/8, $guardedWrite<>(SB)
GLOBL ·guardedWrite(SB), RODATA, $8
