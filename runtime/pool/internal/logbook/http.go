package logbook

import (
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"gitfn.dev/gitfn/internal/wire"
)

// ServeHTTP sends the log of the function that the path's namespace and name give.
func (b *Book) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := types.NamespacedName{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
	// The name becomes a key in storage.
	invalid := func(part string) bool { return len(validation.IsDNS1123Subdomain(part)) > 0 }
	nameAndPreview := strings.SplitN(key.Name, "@", 2)
	if len(validation.IsDNS1123Label(key.Namespace)) > 0 || slices.ContainsFunc(nameAndPreview, invalid) {
		wire.Fail(w, wire.Errorf(http.StatusBadRequest,
			"%q cannot name a function; use lower-case letters, digits and dashes", key))
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	begun := false
	err := b.Read(r.Context(), key, r.URL.Query().Get("follow") == "true", func(lines []byte) error {
		begun = true
		if _, err := w.Write(lines); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	})
	if err != nil && !begun {
		wire.Fail(w, err)
	}
}
