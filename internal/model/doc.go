// Package model holds the data that flows through Foz: messages, change events, and the redaction of their secrets.
// It imports no other layer.
package model
