package embedding

import (
	"runtime"
	"strings"
)

// CatchNil calls fn, and returns the panic of a nil dereference as an error. A fake often
// embeds a nil interface or pointer, and only calling a method shows whether that is in the way.
func CatchNil(fn func()) (err error) {
	defer func() { err = NilDereference(recover()) }()
	fn()
	return nil
}

// NilDereference takes the result of recover. It returns a nil dereference as an error,
// and lets any other panic go on.
func NilDereference(recovered any) error {
	if recovered == nil {
		return nil
	}
	fault, ok := recovered.(runtime.Error)
	if !ok {
		panic(recovered)
	}
	// The runtime exports no type for these.
	text := fault.Error()
	if !strings.Contains(text, "nil pointer dereference") && !strings.Contains(text, "called using nil") {
		panic(recovered)
	}
	return fault
}
