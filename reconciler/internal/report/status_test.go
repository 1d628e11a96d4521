package report

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"gitfn.dev/gitfn/internal/kube"
	"gitfn.dev/gitfn/internal/loop"
	"gitfn.dev/gitfn/reconciler/internal/target"
	v1 "gitfn.dev/gitfn/specs/v1"
)

// failingServer refuses every write of a status, and keeps what each has sent.
type failingServer struct {
	client.Client
	writer failingWriter
}

func (s *failingServer) Status() client.SubResourceWriter { return &s.writer }

type failingWriter struct {
	client.SubResourceWriter
	sent []string
}

func (w *failingWriter) Patch(
	_ context.Context, object client.Object, patch client.Patch, _ ...client.SubResourcePatchOption,
) error {
	data, err := patch.Data(object)
	w.sent = append(w.sent, string(data))
	return errors.Join(err, errors.New("the server is down"))
}

func TestAFailedWriteWaitsOutItsPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		production := target.Settings{}.Production(&v1.Repository{}, slog.New(slog.DiscardHandler))
		status, server := NewStatus(production, loop.NewSignal()), &failingServer{}
		stop := loop.Background(t.Context(), func(ctx context.Context) {
			status.Publish(ctx, &kube.Cluster{Client: server}, func() []v1.PreviewStatus { return nil })
		})
		for i := range 10 {
			status.Begin(fmt.Sprint("commit-", i))
			synctest.Wait()
		}
		time.Sleep(150 * time.Millisecond) // The clock is fake. This is past the first pause only.
		stop()
		if sent := server.writer.sent; len(sent) != 2 || !strings.Contains(sent[1], "commit-9") {
			t.Errorf("want the first write, and then one of the latest status; got %q", sent)
		}
	})
}
