// Package torture holds the tests that look for faults by machine: a model-based test,
// a fault at every protocol message, and a production incident replayed. `make soak`
// runs their long forms.
package torture
