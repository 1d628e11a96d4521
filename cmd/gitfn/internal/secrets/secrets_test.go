package secrets

import "testing"

func TestOnlyOneLineOfTextLosesItsEnding(t *testing.T) {
	for value, want := range map[string]string{
		"token\n": "token", "token\r\n": "token", "token": "token", " padded \n": " padded ",
		"two\nlines\n": "two\nlines\n", "\xff\x00key\n": "\xff\x00key\n",
	} {
		if got := string(withoutLineEnding([]byte(value))); got != want {
			t.Errorf("%q: %q, want %q", value, got, want)
		}
	}
}
