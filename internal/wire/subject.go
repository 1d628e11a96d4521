package wire

import "errors"

// Subject names the object that an error is about, such as a Secret that is missing.
// It is in the namespace of the function that needs it.
type Subject struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

type aboutError struct {
	error
	subject Subject
}

func (e aboutError) Unwrap() error { return e.error }

// About gives err a Subject, which stays with it between the parts. It keeps err's text and status.
func About(kind, name string, err error) error { return aboutError{err, Subject{kind, name}} }

// SubjectOf returns what About has given an error that err wraps. It is empty if nothing.
func SubjectOf(err error) Subject {
	if about, ok := errors.AsType[aboutError](err); ok {
		return about.subject
	}
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Subject
	}
	return Subject{}
}
