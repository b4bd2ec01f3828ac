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

// processName as the first argument turns any program that links this package into an
// engine. The second is its Config, as JSON.
const processName = "mpat-clickhouse"

const entryPoint = "chdb_query_cmdline"

// exitDamaged is the exit code of an engine that found a table with lost rows, and served
// nobody. Codes 1 and 2 are Go's, and those in between are errnos; see guardDisk.
const exitDamaged = 200

// script listens, writes its ports to a file descriptor, and reads standard input, which holds the engine open.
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
		if _, err := fmt.Fscan(bufio.NewReader(portsOut), &address.TCPPort, &address.HTTPPort); err == nil { // else it did not start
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

// attend tells users where the listening engine is, and returns when it may stop.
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
		// The lock is then held to the end, which makes a newcomer wait.
		for errors.Is(unix.Flock(users, unix.LOCK_EX), unix.EINTR) {
			continue
		}
		_ = os.Remove(config.path("address")) // the next start removes it too
		close(unused)
	}()
	if !config.Temporary {
		if err := newHousekeeper(address).work(unused); err != nil {
			fmt.Fprintln(os.Stderr, "housekeeping:", err) // no row depends on it
		}
	}
	<-unused
	return nil
}
