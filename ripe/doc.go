// Package ripe keeps BGP prefixes and their origins, and looks addresses up in them.
package ripe
