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

// Credentials are the login of a temporary user of Iris's ClickHouse, and the URL of its HTTP
// interface.
type Credentials struct {
	URL, Database      string
	Username, Password string
	Expires            time.Time // zero if Iris does not say
}

// Credentials asks Iris for a database user that may read a measurement's tables. If the
// measurement is [uuid.Nil] or is not found, a superuser gets a user that may read every
// table, and other accounts get a user that may read none.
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
	// A table can outlive its measurement, and a superuser can still read it. Other accounts
	// get credentials too, but the database then denies them access.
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
