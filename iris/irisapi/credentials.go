package irisapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat/internal/web"
)

// Credentials are a temporary user of Iris's ClickHouse, over HTTP.
type Credentials struct {
	URL, Database      string
	Username, Password string
	Expires            time.Time // zero if Iris does not say
}

// Credentials asks Iris for a user that may read a measurement's tables. With [uuid.Nil]
// as the measurement, only a superuser gets one that can read any.
func (c *Client) Credentials(ctx context.Context, measurement uuid.UUID) (Credentials, error) {
	var answer struct {
		ClickHouse struct {
			BaseURL  string `json:"base_url"`
			Database string `json:"database"`
			Username string `json:"username"`
			Password string `json:"password"`
		} `json:"clickhouse"`
		Expires apiTime `json:"clickhouse_expiration_time"`
	}
	ask := func(parameters url.Values) error { return c.get(ctx, "users/me/services", parameters, &answer) }
	var err error
	if measurement != uuid.Nil {
		err = ask(url.Values{"measurement_uuid": {measurement.String()}})
	}
	// A superuser can read a table whose measurement is gone. Anyone else is then denied it.
	if measurement == uuid.Nil || web.HasStatus(err, http.StatusNotFound) {
		err = ask(nil)
	}
	if err != nil {
		return Credentials{}, fmt.Errorf("getting database credentials: %w", err)
	}
	given := answer.ClickHouse
	if given.BaseURL == "" || given.Username == "" {
		return Credentials{}, errors.New("this Iris deployment issues no database credentials")
	}
	return Credentials{given.BaseURL, given.Database, given.Username, given.Password, answer.Expires.value}, nil
}
