// Package cli holds the code that is shared by the example programs that use tables: the flags for
// databases, selections and analyses, and opening the store. It is a public package, so that a copied
// example builds in your own module.
//
// A program that needs no database uses only package [command], and so links no database code.
package cli

import "github.com/mpat-go/mpat/examples/cli/command"

// A Program is a [command.Program] that can also have the flags of this package.
// Define its flags, then call Main.
type Program struct{ *command.Program }

// New describes a program, as [command.New] does.
func New(name, arguments, summary string) *Program {
	return &Program{command.New(name, arguments, summary)}
}

// Usagef returns an error that Main treats as wrong usage.
func Usagef(format string, args ...any) error { return command.Usagef(format, args...) }
