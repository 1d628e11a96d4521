package controlplane

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
	runtimelog "sigs.k8s.io/controller-runtime/pkg/log"
)

// The libraries' loggers are global, and are not safe to set while in use. So
// they are set once, to a sink whose target can change.
var (
	libraryLog     atomic.Pointer[slog.Logger]
	setLibraryLogs = sync.OnceFunc(func() {
		logger := logr.New(debugSink{})
		klog.SetLogger(logger)
		runtimelog.SetLogger(logger)
	})
)

func captureLibraryLogs(log *slog.Logger) {
	libraryLog.Store(log)
	setLibraryLogs()
}

// debugSink logs at Debug, errors too: they are about requests and retries,
// whose callers report what matters.
type debugSink struct{ values []any }

func (debugSink) Init(logr.RuntimeInfo) {}

func (debugSink) Enabled(verbosity int) bool {
	return verbosity == 0 && libraryLog.Load().Enabled(context.Background(), slog.LevelDebug)
}

func (s debugSink) Info(_ int, message string, values ...any) {
	libraryLog.Load().With(s.values...).Debug(strings.TrimSpace(message), values...)
}

func (s debugSink) Error(err error, message string, values ...any) {
	s.WithValues("error", err).Info(0, message, values...)
}

func (s debugSink) WithValues(values ...any) logr.LogSink {
	return debugSink{append(s.values[:len(s.values):len(s.values)], values...)}
}

func (s debugSink) WithName(name string) logr.LogSink { return s.WithValues("logger", name) }

// etcdLogger logs at Debug. Where etcd would exit, it panics, so that the cause is seen.
func etcdLogger(log *slog.Logger) *zap.Logger {
	enabled := zap.LevelEnablerFunc(func(level zapcore.Level) bool {
		return level >= zap.InfoLevel && log.Enabled(context.Background(), slog.LevelDebug)
	})
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		MessageKey: "message", EncodeDuration: zapcore.StringDurationEncoder,
	})
	lines := slog.NewLogLogger(log.With("logger", "etcd").Handler(), slog.LevelDebug).Writer()
	core := zapcore.NewCore(encoder, zapcore.AddSync(lines), enabled)
	return zap.New(core, zap.WithFatalHook(panicHook{}), zap.WithPanicHook(panicHook{}))
}

// panicHook panics with an entry's message and its error, which zap's own hook leaves out.
type panicHook struct{}

func (panicHook) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	parts := []string{entry.Message}
	for _, field := range fields {
		if err, ok := field.Interface.(error); ok {
			parts = append(parts, err.Error())
		}
	}
	panic(strings.Join(parts, ": "))
}
