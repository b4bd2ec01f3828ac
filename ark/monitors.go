package ark

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/text"
)

// A Monitor is one of Ark's vantage points. Its fields hold the text of the list that it came from.
type Monitor struct {
	Name         string // such as "ams-nl"
	Activation   string // a date
	City         string
	Country      string
	ASN          string // empty, a number, or several joined by "_"
	Organization string
}

// ReadMonitors reads a list of monitors, and detects which of three forms it has: the HTML
// table of CAIDA's Ark locations page, CAIDA's list with "|" between its fields, or the CSV of
// [WriteMonitors]. HTML rows with too few cells are skipped and counted, and a row named
// "Total" is ignored. A monitor that is listed twice is an error.
//
// The limits are 1 MiB for a list, and 16 MiB and 250,000 tags for a page.
func ReadMonitors(ctx context.Context, path string) ([]Monitor, mpat.Stats, error) {
	var monitors []Monitor
	stats, err := mpat.Measure(ctx, func(ctx context.Context) error {
		content, err := text.ReadFile(path, maxPage)
		if err == nil {
			monitors, err = parseMonitors(ctx, content)
		}
		mpat.Advance(ctx, int64(len(monitors)), int64(len(monitors)))
		return files.Named(path, err)
	})
	return monitors, stats, err
}

// WriteMonitors replaces a file with the CSV columns name, activation, city, cc,
// asn and org.
func WriteMonitors(path string, monitors []Monitor) error {
	records := [][]string{{"name", "activation", "city", "cc", "asn", "org"}}
	for _, m := range monitors {
		records = append(records, []string{m.Name, m.Activation, m.City, m.Country, m.ASN, m.Organization})
	}
	return writeTable(path, records)
}

var htmlTag = regexp.MustCompile(`(?i)<(html|table|tbody|tr)[\s>]`)

func parseMonitors(ctx context.Context, content []byte) ([]Monitor, error) {
	monitors, err := parseMonitorList(content)
	switch {
	case errors.Is(err, errNoHeader) && htmlTag.Match(content):
		return parseMonitorPage(ctx, content)
	case errors.Is(err, errNoHeader):
		return nil, fmt.Errorf("no HTML table, and %w", err)
	case err == nil && len(monitors) == 0:
		return nil, errors.New("no monitors below the header")
	}
	return monitors, err
}

func parseMonitorList(content []byte) ([]Monitor, error) {
	rows, err := parseTable(content, []column{nameColumn, asnColumn}, []column{
		{"activation"}, {"city"}, {"cc", "country"},
		{"org", "organizationname", "organization", "organisation"}, {"geographiclocation"},
	})
	if err != nil {
		return nil, err
	}
	monitors := make([]Monitor, len(rows))
	for i, r := range rows {
		c := r.cells
		if strings.HasPrefix(c[1], "#") { // a spreadsheet's error, such as #N/A
			return nil, fmt.Errorf("%s: %w", r.place, badASN(c[0], c[1]))
		}
		monitors[i] = Monitor{Name: c[0], ASN: c[1], Activation: c[2], City: c[3], Country: c[4], Organization: c[5]}
		if location := c[6]; location != "" {
			monitors[i].City, monitors[i].Country = splitLocation(location)
		}
	}
	return monitors, nil
}

// splitLocation takes the country from the end of "San Diego, CA, US".
func splitLocation(location string) (city, country string) {
	comma := strings.LastIndexByte(location, ',')
	if comma < 0 {
		return location, ""
	}
	return strings.TrimSpace(location[:comma]), strings.TrimSpace(location[comma+1:])
}
