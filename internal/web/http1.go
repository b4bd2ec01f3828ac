package web

import (
	"net"
	"net/http"
	"time"
)

// HTTP1Client uses only HTTP/1, so that each concurrent request has a TCP connection of its
// own. It follows no redirects, so credentials reach only the host that they were meant for.
var HTTP1Client = &http.Client{
	Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     time.Minute,
		Protocols:           onlyHTTP1(),
	},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func onlyHTTP1() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &protocols
}
