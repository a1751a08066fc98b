package interpreter

import "go/ast"

// Rule is a kind of construct that yaegi 0.16.1 gets wrong or crashes on.
type Rule struct {
	// What is refused, and Why, with how to write it instead.
	What, Why string
	matches   func(*scan, ast.Node) bool
}

// Rules is all that is refused in a function whose imports the interpreter has.
// tests/engines has programs that show each fault.
var Rules = []Rule{
	{"min, max, clear, new of a value, or range over a number or function", "it predates them; write an if or a three-part for", (*scan).newerLanguage},
	{"generic code", "it infers the wrong types; write the code for one type", (*scan).generic},
	{"a comma-ok whose variable may hold an earlier value", "a miss keeps that value; use it only inside `if v, ok := …; ok {…}`", (*scan).staleCommaOK},
	{"a pointer to or closure over a loop's variable", "all iterations share it; copy it first with `v := v`", (*scan).sharedByIterations},
	{"this form of loop", "it loses count with range and =, a changed index, a pointer to an array or only an init; write a three-part for", (*scan).miscountedLoop},
	{"the index of a range over a string", "it is not the byte offset; range over []rune(s), or use package utf8", (*scan).stringOffset},
	{"this assignment of several values", "some are lost or made too early; assign to plain variables, one a statement", (*scan).parallelAssignment},
	{"a struct literal assigned to a shared variable", "pointers and closures keep the old value; assign it to a new variable first", (*scan).replacedVariable},
	{"this use of named or recovered results", "they overwrite each other and don't start at zero; leave them unnamed, or call with := outside any loop", (*scan).namedResults},
	{"a parameter with no name", "its argument overwrites a variable; name it _", (*scan).unnamedParameter},
	{"a built-in call as a later result", "it lands in the first result; put it in a variable first", (*scan).builtinResult},
	{"this operator's result stored in an interface", "the value is lost; put it in a variable first", (*scan).operatorIntoInterface},
	{"a []any as one element of a variadic call", "it is spread; put it in a variable of type any first", (*scan).spreadSlice},
	{"a variadic parameter compared with nil", "in a closure or method it never is; test its len", (*scan).nilVariadic},
	{"this constant", "it gets the wrong type or value here; convert it, as in uint64(1), or use a variable", (*scan).misreadConstant},
	{"a division of integer constants with a remainder", "the fraction may be kept; write the result", (*scan).constantDivision},
	{"this condition", "it takes the wrong branch; compare with `== true`, and put nil on the right", (*scan).misreadCondition},
	{"this form of switch", "it picks the wrong case; put default last and keep tag and cases simple, or use if", (*scan).misreadSwitch},
	{"a test for this type", "it can't tell interfaces, your own types or a panic's value; test for plain types, with `switch v := x.(type)`", (*scan).misreadType},
	{"this receive or select", "the value or the break goes astray; receive with `v := <-ch` and leave v as it is, name what is sent, and break to a label", (*scan).misreadChannel},
	{"this defer or go", "it sees later values or hangs; move it to a named function, out of any loop", (*scan).lateCall},
	{"this package variable's initialiser", "it runs out of order or not at all; set the variable in initVars", (*scan).misorderedGlobal},
	{"a value of this type as an any", "encoders, fmt, zap and reflect see other fields, no methods and no name; pass a map or a struct of exported fields with no methods", (*scan).disguisedValue},
	{"this value in an interface with methods", "it loses its identity and other methods, and is not copied; use the concrete type, or errors.New and fmt.Errorf", (*scan).wrappedValue},
	{"this method or function as a value", "it loses its receiver or its type; call it in a function literal", (*scan).functionValue},
}
