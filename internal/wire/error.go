package wire

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Error is a failure with an HTTP status. It crosses the wire unchanged.
type Error struct {
	Status  int    `json:"status"`
	Message string `json:"error"`
	// Subject is set if the error is about one object. See About.
	Subject Subject `json:"subject,omitzero"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error.
func Errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Message: strings.TrimSpace(fmt.Sprintf(format, args...))}
}

// Reject returns a failure of a user's code or specs, which no retry can fix.
// Every other error is taken for a failure of the platform, and is retried.
func Reject(format string, args ...any) error {
	return Errorf(http.StatusUnprocessableEntity, format, args...)
}

// IsRejection reports whether err wraps an error from Reject.
func IsRejection(err error) bool { return StatusOf(err) == http.StatusUnprocessableEntity }

// Outage marks err as a failure of storage, a disk or the API server, which is expected to end
// by itself. The error's text stays the same. A rejection, or nil, is returned unchanged.
func Outage(err error) error {
	if err == nil || IsRejection(err) {
		return err
	}
	return fmt.Errorf("%w%w", &Error{Status: http.StatusFailedDependency}, err)
}

// IsOutage reports whether err wraps an error from Outage.
func IsOutage(err error) bool { return StatusOf(err) == http.StatusFailedDependency }

// StatusOf returns the status of the *Error that err wraps, else 500.
func StatusOf(err error) int {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Status
	}
	return http.StatusInternalServerError
}

// Fail answers with err as JSON.
func Fail(w http.ResponseWriter, err error) {
	status := StatusOf(err)
	WriteJSON(w, status, &Error{Status: status, Message: err.Error(), Subject: SubjectOf(err)})
}
