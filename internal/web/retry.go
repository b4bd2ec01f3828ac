package web

import "github.com/mpat-go/mpat/internal/retry"

// Retry is [retry.Policy].
type Retry = retry.Policy

// Permanent is [retry.Permanent].
func Permanent(err error) error { return retry.Permanent(err) }

// IsPermanent is [retry.IsPermanent].
func IsPermanent(err error) bool { return retry.IsPermanent(err) }
