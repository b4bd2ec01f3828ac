package rib

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
)

// parsePfx2as reads lines of address, length and origins.
func parsePfx2as(r *bufio.Reader, add func(Route) error) error {
	for number := 1; ; number++ {
		line, readErr := r.ReadSlice('\n')
		if errors.Is(readErr, bufio.ErrBufferFull) {
			return fmt.Errorf("line %d is over the limit of %d KiB", number, maxText>>10)
		}
		if readErr != nil && readErr != io.EOF {
			return readErr
		}
		if fields := strings.Fields(strings.TrimPrefix(string(line), "\uFEFF")); len(fields) > 0 && fields[0][0] != '#' {
			if len(fields) != 3 {
				return fmt.Errorf("line %d is not pfx2as (address, length, origins), and the file is no py-radix pickle: %.40q", number, line)
			}
			route, err := parseRoute(fields[0]+"/"+fields[1], fields[2])
			if err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
			if err := add(route); err != nil {
				return err
			}
		}
		if readErr == io.EOF {
			return nil
		}
	}
}
