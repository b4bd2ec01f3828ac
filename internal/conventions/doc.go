// Package conventions has only tests, which check the rules that hold across the
// module's packages: how counts are named, the shape and errors of the clients, and
// what each program may link.
package conventions
