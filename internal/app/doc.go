// Package app is the foz command: the CLI, the test runner, the console, the demo broker and the amendments to
// Benthos's built-in components. It may import every layer and component, and only cmd imports it.
package app
