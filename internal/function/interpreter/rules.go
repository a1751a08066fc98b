package interpreter

import "github.com/foz-stream/foz/internal/function"

func Check(program *function.Program) error { return program.Report(program.Check().Problems...) }
