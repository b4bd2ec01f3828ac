package retina_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	rt "github.com/mpat-go/mpat/retina/retinatest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestProgram(t *testing.T) {
	t.Parallel()
	program, engine := testenv.Build(t, "fetch-retina-fies"), storetest.Start(t)
	db := storetest.Connect(t, engine.DSN(), store.Options{})
	launch := func(t *testing.T, endpoint, flags string) (_ *os.Process, wait func(code int) string) {
		storetest.Exec(t, db, "DROP TABLE IF EXISTS fies")
		var out bytes.Buffer
		command := exec.CommandContext(t.Context(), program, strings.Fields("fies --endpoint "+endpoint+" "+flags)...)
		command.Env, command.Stdout, command.Stderr = append(os.Environ(), "MPAT_CLICKHOUSE="+engine.DSN(), "MPAT_DATABASE="), &out, &out
		require.NoError(t, command.Start())
		return command.Process, func(code int) string {
			_ = command.Wait() // the caller checks the exit code
			require.Equal(t, code, command.ProcessState.ExitCode(), out.String())
			return out.String()
		}
	}

	t.Run("faults", func(t *testing.T) {
		f := rt.Generate(1, 2000)
		server := serve(t, rt.Script{rt.Send(f[:1500]...), rt.Raw("oops\n{"), rt.Cut()}, rt.Script{rt.Skip(3), rt.Send(f[1500:]...)})
		_, wait := launch(t, server.URL, "")
		assert.Contains(t, wait(0), "FIEs missing in gaps: 3; cut lines: 1; gaps in the sequence: 1; malformed lines: 1; reconnects: 1")
		requireStored(t, db, append(f[:1500:1500], shifted(f[1500:], 3)...))
	})
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			f := rt.Generate(2, 20_000)
			process, wait := launch(t, serve(t, rt.Script{rt.Live(2000, len(f), f...), rt.Stall()}).URL, "--batch-size 300")
			awaitRows(t, db, 1)
			require.NoError(t, process.Signal(signal))
			var received int
			_, err := fmt.Sscanf(wait(0), "%d read", &received)
			require.NoError(t, err)
			requireStored(t, db, f[:received])
		})
	}
	t.Run("timeout", func(t *testing.T) {
		f := rt.Generate(3, 10)
		_, wait := launch(t, serve(t, rt.Script{rt.Send(f...)}).URL, "--timeout 2s")
		assert.Contains(t, wait(0), "reconnects: 1")
		requireStored(t, db, f)
	})
	t.Run("errors", func(t *testing.T) {
		server := serve(t)
		_, wait := launch(t, server.URL+"s", "")
		assert.Contains(t, wait(1), "404 Not Found")
		for _, flags := range []string{"--batch-size 0", "--timeout -1s", "--timeout 5", "--endpoint ftp://retina.invalid"} {
			_, wait := launch(t, server.URL, flags)
			wait(2)
		}
	})
}
