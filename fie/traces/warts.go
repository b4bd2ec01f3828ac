package traces

import (
	"bytes"
	"errors"
	"io"

	"github.com/mpat-go/mpat/ark/warts"
)

func init() { formats = append(formats, wartsFormat{}) }

type wartsFormat struct{}

func (wartsFormat) String() string { return "warts" }

func (wartsFormat) matches(f *file) bool { return bytes.HasPrefix(f.head, []byte{0x12, 0x05}) }

func (wartsFormat) read(f *file) error {
	var last struct {
		list    *warts.List
		cycle   *warts.Cycle
		monitor monitor // its platform is empty until the first trace
	}
	monitorOf := func(list *warts.List, cycle *warts.Cycle) monitor {
		if last.monitor.platform == "" || list != last.list || cycle != last.cycle {
			last.list, last.cycle, last.monitor = list, cycle, identifyMonitor(f.clues, valueOf(list), valueOf(cycle))
		}
		return last.monitor
	}
	return f.readInOrder(func(next func() (*batch, error)) error {
		decoder := warts.NewDecoder(f.content)
		decoder.OnMultipath = func(m *warts.Multipath) error {
			b, err := next()
			b.addMultipath(m, monitorOf(m.List, m.Cycle))
			return err
		}
		for trace := new(warts.Trace); ; {
			decodeErr := decoder.Decode(trace)
			switch b, err := next(); {
			case err != nil:
				return err
			case errors.Is(decodeErr, io.EOF):
				for kind, n := range decoder.Skipped() {
					b.counts[warts.SkippedRecords(kind)] += n
				}
				return nil
			case decodeErr != nil:
				return decodeErr
			default:
				b.addScamper(trace, monitorOf(trace.List, trace.Cycle))
			}
		}
	})
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
