package web

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/mpat-go/mpat/internal/retry"
)

const maxDocument = 32 << 20

// DecodeJSON reads a whole JSON document of up to 32 MiB into memory, and decodes it.
func DecodeJSON(body io.Reader, into any) error {
	document, err := io.ReadAll(io.LimitReader(body, maxDocument+1))
	if err != nil {
		return err
	}
	if len(document) > maxDocument {
		return retry.Permanent(fmt.Errorf("it is over the limit of %d MiB", maxDocument>>20))
	}
	return json.Unmarshal(document, into)
}
