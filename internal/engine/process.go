//go:build linux || darwin

package engine

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"time"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// processName is the os.Args[0] of an engine process. Any program that links this package
// becomes an engine when it is started under this name, with a Config as JSON in os.Args[1].
const processName = "mpat-clickhouse"

const entryPoint = "chdb_query_cmdline"

// exitDamaged is the exit code of an engine that found a table with lost rows, and stopped before
// serving any user. Codes 1 and 2 are ordinary errors and panics. Codes 3 to 199 are the errno of
// a failed write; see guardDisk.
const exitDamaged = 200

// script returns the SQL that the engine runs for its whole life. The SQL starts listening, writes
// the port numbers to the file descriptor ports, and then reads standard input. That read blocks,
// which keeps the engine running until serve closes the pipe.
func script(native bool, ports uintptr) string {
	listen, tcpPort := "SYSTEM START LISTEN HTTP;", "0"
	if native {
		listen, tcpPort = listen+"SYSTEM START LISTEN TCP;", "getServerPort('tcp_port')"
	}
	return fmt.Sprintf(`%s SELECT %s, getServerPort('http_port') INTO OUTFILE '/dev/fd/%d' APPEND FORMAT TSV;
		SELECT count() FROM file('/dev/stdin', LineAsString) FORMAT Null; %s`,
		listen, tcpPort, ports, strings.ReplaceAll(listen, "START", "STOP"))
}

func init() {
	if len(os.Args) != 2 || os.Args[0] != processName {
		return
	}
	var config Config
	exitOn(json.Unmarshal([]byte(os.Args[1]), &config))
	exitOn(serve(config))
	unix.Exit(0) // os.Exit would linger for a second under the race detector
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		unix.Exit(1)
	}
}

// serve runs ClickHouse until the last user has left.
func serve(config Config) error {
	unix.Umask(0o077)
	signal.Ignore(unix.SIGXFSZ) // a limit on file sizes is then reported like a full disk
	began := time.Now()
	library, err := purego.Dlopen(config.Library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("loading %s: %w", config.Library, err)
	}
	if err := guardDisk(library, config); err != nil {
		return fmt.Errorf("preparing %s: %w", config.Library, err)
	}
	var (
		run       func(argc int32, argv **byte) uintptr
		failureOf func(result uintptr) string
	)
	purego.RegisterLibFunc(&run, library, entryPoint)
	purego.RegisterLibFunc(&failureOf, library, "chdb_result_error")

	var stdin [2]int
	if err := unix.Pipe(stdin[:]); err != nil {
		return err
	}
	if err := unix.Dup2(stdin[0], 0); err != nil {
		return err
	}
	portsOut, portsIn, err := os.Pipe()
	if err != nil {
		return err
	}
	defer portsIn.Close()
	go func() {
		address := Address{PID: os.Getpid()}
		if _, err := fmt.Fscan(bufio.NewReader(portsOut), &address.TCPPort, &address.HTTPPort); err == nil { // fails if ClickHouse did not start
			exitOn(attend(config, address))
			exitOn(unix.Close(stdin[1]))
		}
	}()

	var argv []*byte
	for _, arg := range []string{
		"clickhouse", "--path=" + config.data().path(), "--config-file=" + config.path("server.xml"),
		"--listen_host=127.0.0.1", "--tcp_port=0", "--http_port=0",
		"--query", script(config.Native, portsIn.Fd()),
	} {
		argv = append(argv, &append([]byte(arg), 0)[0])
	}
	result := run(int32(len(argv)), &argv[0])
	runtime.KeepAlive(argv)
	if failure := failureOf(result); failure != "" {
		return errors.New(failure)
	}
	if config.Temporary {
		return nil
	}
	return config.data().syncSince(began)
}

// attend publishes the address of the listening engine, and does its housekeeping. It returns
// when the last user has left and the engine may stop.
func attend(config Config, address Address) error {
	if !config.Stock && config.data().hasLostRows() {
		unix.Exit(exitDamaged)
	}
	users, err := unix.Open(config.path("users"), unix.O_RDWR, 0)
	if err != nil {
		return err
	}
	if address, err = config.publish(address); err != nil {
		return err
	}
	unused := make(chan struct{})
	go func() {
		// The engine keeps this lock until it exits, so a new user waits and then starts a new engine.
		for errors.Is(unix.Flock(users, unix.LOCK_EX), unix.EINTR) {
			continue
		}
		_ = os.Remove(config.path("address")) // the next start removes it too
		close(unused)
	}()
	if !config.Temporary {
		if err := newHousekeeper(address).work(unused); err != nil {
			fmt.Fprintln(os.Stderr, "housekeeping:", err) // not fatal: no row is lost without housekeeping
		}
	}
	<-unused
	return nil
}
