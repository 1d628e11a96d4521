// Package topics writes to and reads from the topics of gitfn's own broker.
package topics

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"gitfn.dev/gitfn/cmd/gitfn/internal/connect"
	"gitfn.dev/gitfn/cmd/gitfn/internal/console"
	"gitfn.dev/gitfn/cmd/gitfn/internal/flagtype"
	"gitfn.dev/gitfn/internal/api"
	"gitfn.dev/gitfn/internal/protocol"
)

// Scope says whose topics are meant. Its zero value means the Repository's, in production.
type Scope struct{ Namespace, Preview string }

func (s Scope) query() string {
	return "&namespace=" + url.QueryEscape(s.Namespace) + api.InPreview(s.Preview)
}

// Publish sends standard input as one message.
func Publish(ctx context.Context, s connect.Server, scope Scope, topic string, headers []string) (err error) {
	message := protocol.Message{Header: map[string][]string{}}
	for _, header := range headers {
		name, value, err := flagtype.SplitHeader(header)
		if err != nil {
			return err
		}
		message.Header[name] = append(message.Header[name], value)
	}
	if message.Body, err = readMessage(ctx); err != nil {
		return err
	}
	return s.Call(ctx, http.MethodPost, s.Path("publish", topic)+scope.query(), message, nil)
}

// Print prints the messages that a topic holds.
func Print(ctx context.Context, s connect.Server, scope Scope, topic string, asJSON bool) error {
	resp, err := s.Do(ctx, http.MethodGet, s.Path("messages", topic)+scope.query(), nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if asJSON {
		_, err := io.Copy(os.Stdout, resp.Body)
		return err
	}
	for lines := json.NewDecoder(resp.Body); ; {
		var message protocol.Message
		if err := lines.Decode(&message); err == io.EOF {
			return nil
		} else if err != nil {
			return fmt.Errorf("the list was cut short: %w", err)
		}
		fmt.Printf("--- %s %s %s\n", console.Quote(message.Topic), message.Position,
			message.Time.Local().Format(time.DateTime))
		for _, name := range slices.Sorted(maps.Keys(message.Header)) {
			fmt.Printf("%s: %s\n", name, console.Quote(strings.Join(message.Header[name], ", ")))
		}
		fmt.Printf("\n%s\n", console.Quote(strings.TrimRight(string(message.Body), "\r\n")))
	}
}

// readMessage reads standard input, which Ctrl-C would not interrupt by itself.
func readMessage(ctx context.Context) ([]byte, error) {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprintln(os.Stderr, "Type the message, and end it with Ctrl-D.")
	}
	body, err := console.Interruptibly(ctx, func() ([]byte, error) {
		return io.ReadAll(io.LimitReader(os.Stdin, protocol.MaxMessage+1))
	})
	if len(body) > protocol.MaxMessage {
		return nil, protocol.ErrMessageTooLarge
	}
	return body, err
}
