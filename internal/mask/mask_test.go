package mask_test

import (
	"encoding/base64"
	"io"
	"slices"
	"strings"
	"testing"

	"gitfn.dev/gitfn/internal/mask"
)

const token = "XYZ/XYZ+XYZ="

var secrets = mask.NewSecrets(
	map[string]string{
		"TOKEN": token + "\n", "KEY": "BEGIN KEY\nKKKKKKKK\n", "USER": "deploy", "DEBUG": "1", "MODE": "production",
	},
	map[string]bool{"TOKEN": true, "KEY": true, "USER": true, "DEBUG": true},
)

func logOf(text string, limit int) string {
	log := mask.NewLog(secrets, limit)
	for i := range len(text) {
		_, _ = log.Write([]byte{text[i]})
	}
	return log.String()
}

func TestLogIsMaskedPlainText(t *testing.T) {
	for text, want := range map[string]string{
		"a " + token + token + " b":                      "a *** b",
		"?t=XYZ%2FXYZ%2BXYZ%3D":                          "?t=***",
		base64.StdEncoding.EncodeToString([]byte(token)): "***",
		"> BEGIN KEY\n> KKKKKKKK":                        "> ***\n> ***",
		"1 deploy to production":                         "1 *** to production",
		"via http://me:other@proxy/a@b":                  "via http://***@proxy/a@b",
		"\x1b[31mred\x1b[0m\r\n\xff":                     "red\n?",
	} {
		if got := logOf(text, 100); got != want {
			t.Errorf("%q is logged as %q, want %q", text, got, want)
		}
	}
}

func TestCutNeverShowsPartOfASecret(t *testing.T) {
	for limit := 4; limit < 40; limit++ {
		for padding := range 30 {
			got := logOf(strings.Repeat(".", padding)+strings.Repeat(token+"...", 10)+"end", limit)
			if strings.ContainsAny(got, "XYZ=") || !strings.HasSuffix(got, "end") ||
				!strings.HasPrefix(got, "[earlier") || len(got) > limit+40 {
				t.Fatalf("the last %d bytes are %q", limit, got)
			}
		}
	}
}

func TestSecretsAreFoundAnywhereInAFile(t *testing.T) {
	find := func(content string) []string {
		found, err := secrets.In(func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil })
		if err != nil {
			t.Fatal(err)
		}
		return found
	}
	for _, offset := range []int{0, 256<<10 - 5, 1 << 20} {
		if got := find(strings.Repeat(".", offset) + token); !slices.Equal(got, []string{"TOKEN"}) {
			t.Errorf("at %d: found %q", offset, got)
		}
	}
	if got := find("BEGIN KEY, deploy 1 to production"); got != nil {
		t.Errorf("ordinary text is taken for %q", got)
	}
}
