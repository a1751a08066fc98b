// Package config reads configs: YAML files, the graph of their components, lint rules, specs and settings.
// It may import model and benthos.
package config
