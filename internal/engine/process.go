//go:build linux || darwin

package engine

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// processName as the first argument turns any program that links this package into an engine.
const processName = "mpat-clickhouse"

const entryPoint = "chdb_query_cmdline"

// script listens, says where, and reads standard input, which holds the engine open.
func script(native bool) string {
	listen, tcpPort := "SYSTEM START LISTEN HTTP;", "0"
	if native {
		listen, tcpPort = listen+"SYSTEM START LISTEN TCP;", "getServerPort('tcp_port')"
	}
	return fmt.Sprintf(`%s SELECT %s, getServerPort('http_port'), %d, 'ready' INTO OUTFILE 'address' TRUNCATE FORMAT TSV;
		SELECT count() FROM file('/dev/stdin', LineAsString) FORMAT Null; %s`,
		listen, tcpPort, os.Getpid(), strings.ReplaceAll(listen, "START", "STOP"))
}

func init() {
	if len(os.Args) != 4 || os.Args[0] != processName {
		return
	}
	if err := serve(Config{Dir: os.Args[1], Library: os.Args[2], Native: os.Args[3] == "true"}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		unix.Exit(1)
	}
	unix.Exit(0) // os.Exit would linger for a second under the race detector
}

func serve(config Config) error {
	unix.Umask(0o077)
	signal.Ignore(unix.SIGXFSZ) // a limit on file sizes is then reported like a full disk
	library, err := purego.Dlopen(config.Library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("loading %s: %w", config.Library, err)
	}
	if err := guardWrites(library, config.Library); err != nil {
		return fmt.Errorf("preparing %s: %w", config.Library, err)
	}
	var (
		run       func(argc int32, argv **byte) uintptr
		failureOf func(result uintptr) string
	)
	purego.RegisterLibFunc(&run, library, entryPoint)
	purego.RegisterLibFunc(&failureOf, library, "chdb_result_error")

	if err := closeStdinWhenUnused(config); err != nil {
		return err
	}
	var argv []*byte
	for _, arg := range []string{
		"clickhouse", "--path=" + config.dataPath(), "--config-file=" + config.path("server.xml"),
		"--listen_host=127.0.0.1", "--tcp_port=0", "--http_port=0",
		"--query", script(config.Native),
	} {
		argv = append(argv, &append([]byte(arg), 0)[0])
	}
	result := run(int32(len(argv)), &argv[0])
	runtime.KeepAlive(argv)
	if failure := failureOf(result); failure != "" {
		return errors.New(failure)
	}
	return nil
}

// closeStdinWhenUnused makes standard input a pipe that ends when the last user has left.
// The lock that tells so is then held to the end, which makes a newcomer wait.
func closeStdinWhenUnused(config Config) error {
	var pipe [2]int
	if err := unix.Pipe(pipe[:]); err != nil {
		return err
	}
	if err := unix.Dup2(pipe[0], 0); err != nil {
		return err
	}
	users, err := unix.Open(config.path("users"), unix.O_RDWR, 0)
	if err != nil {
		return err
	}
	go func() {
		for errors.Is(unix.Flock(users, unix.LOCK_EX), unix.EINTR) {
			continue
		}
		_ = os.Remove(config.path("address")) // the next start removes it too
		_ = unix.Close(pipe[1])
	}()
	return nil
}
