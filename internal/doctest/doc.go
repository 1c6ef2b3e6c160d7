// Package doctest compiles the Go snippets in the project's Markdown files, and
// follows their links. It has only tests.
package doctest
