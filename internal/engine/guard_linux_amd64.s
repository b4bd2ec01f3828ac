#include "textflag.h"

// These functions stand in for libc's, and follow C's calling convention. They run on the
// library's threads and in its signal handlers, where Go code cannot.

#define SYS_write 1
#define SYS_open 2
#define SYS_close 3
#define SYS_fsync 74
#define SYS_fdatasync 75
#define SYS_exit_group 231
#define SYS_renameat2 316
#define PATH_MAX 4096
#define DOT_SQL 0x6c71732e
#define DOT_BIN 0x6e69622e

#define FATAL(errno) CMPQ AX, $-errno; JEQ fatal
#define EXPORT(variable, function) DATA variable(SB)/8, $function(SB); GLOBL variable(SB), RODATA, $8

// guarded makes the system call whose number is in AX. If the error shows that the disk is
// full or failing, the process exits with the errno as its exit code. After any other error,
// the libc function in R9 repeats the call, so that errno is set as the caller expects.
TEXT guarded<>(SB), NOSPLIT|NOFRAME, $0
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
	JMP R9

fatal:
	NEGQ AX
	MOVQ AX, DI
	MOVQ $SYS_exit_group, AX
	SYSCALL
	RET

TEXT write<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ $SYS_write, AX
	MOVQ ·libcWrite(SB), R9
	JMP  guarded<>(SB)

TEXT fsync<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ $SYS_fsync, AX
	MOVQ ·libcFsync(SB), R9
	JMP  guarded<>(SB)

TEXT fdatasync<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ $SYS_fdatasync, AX
	MOVQ ·libcFdatasync(SB), R9
	JMP  guarded<>(SB)

// syncPath syncs the file or folder whose path is in DI.
TEXT syncPath<>(SB), NOSPLIT|NOFRAME, $0
	XORQ  SI, SI        // O_RDONLY
	MOVQ  $SYS_open, AX
	SYSCALL
	TESTQ AX, AX
	JMI   done
	MOVQ  AX, DI
	PUSHQ DI
	CALL  fsync<>(SB)
	POPQ  DI
	MOVQ  $SYS_close, AX
	SYSCALL

done:
	RET

// syncFolderOf syncs the folder of the path in DI. The kernel has just accepted the path,
// so it is no longer than PATH_MAX.
TEXT syncFolderOf<>(SB), NOSPLIT|NOFRAME, $0
	SUBQ $(PATH_MAX+8), SP
	XORQ CX, CX            // bytes copied to the stack
	XORQ DX, DX            // bytes up to and including the last slash

copy:
	MOVB    (DI)(CX*1), AX
	MOVB    AX, (SP)(CX*1)
	INCQ    CX
	CMPB    AX, $'/'
	CMOVQEQ CX, DX
	TESTB   AX, AX
	JNE     copy

	MOVB $0, (SP)(DX*1)
	MOVQ SP, DI
	CALL syncPath<>(SB)
	ADDQ $(PATH_MAX+8), SP
	RET

// renameAndSync calls the libc function in AX, which renames the path in R10 to that
// in R11. If that succeeds, it syncs the folders of both.
TEXT renameAndSync<>(SB), NOSPLIT|NOFRAME, $0
	SUBQ  $24, SP
	MOVQ  R10, 0(SP)
	MOVQ  R11, 8(SP)
	CALL  AX
	TESTL AX, AX
	JNE   done
	MOVQ  8(SP), DI
	CALL  syncFolderOf<>(SB)
	MOVQ  0(SP), DI
	CALL  syncFolderOf<>(SB)
	XORQ  AX, AX

done:
	ADDQ $24, SP
	RET

// rename decides from the suffix of the old name whether to sync. A dropped table's definition
// ends in .sql. The rows of a Set or Join table end in .bin, and their content is synced first.
// Anything else is a data part, which ClickHouse syncs itself.
TEXT rename<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ DI, CX

scan:
	INCQ CX
	CMPB -1(CX), $0
	JNE  scan

	MOVQ ·libcRename(SB), AX
	CMPL -5(CX), $DOT_SQL
	JEQ  synced
	CMPL -5(CX), $DOT_BIN
	JEQ  rows
	JMP  AX

rows:
	PUSHQ DI
	PUSHQ SI
	PUSHQ AX
	CALL  syncPath<>(SB)
	POPQ  AX
	POPQ  SI
	POPQ  DI

synced:
	MOVQ DI, R10
	MOVQ SI, R11
	JMP  renameAndSync<>(SB)

// ClickHouse renames definitions and mutations with renameat2, which it reaches through
// syscall(2) and gives absolute paths.
TEXT syscall<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ ·libcSyscall(SB), AX
	CMPQ DI, $SYS_renameat2
	JEQ  renames
	JMP  AX

renames:
	MOVQ DX, R10
	MOVQ R8, R11
	JMP  renameAndSync<>(SB)

EXPORT(·guardedWrite, write<>)
EXPORT(·guardedFsync, fsync<>)
EXPORT(·guardedFdatasync, fdatasync<>)
EXPORT(·syncedRename, rename<>)
EXPORT(·syncedSyscall, syscall<>)
