package main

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
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"gitfn.dev/gitfn/internal/protocol"
	"gitfn.dev/gitfn/specs"
)

// oneTopic accepts the arguments of a command that takes a topic.
func oneTopic(wildcards bool) cobra.PositionalArgs {
	return cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) error { return specs.CheckSubject(args[0], wildcards) })
}

// addTopicsFlags adds the flags that say whose topics are meant. It returns what gives their part of a query.
func addTopicsFlags(cmd *cobra.Command) (query func() string) {
	namespace := cmd.Flags().StringP("namespace", "n", "", "whose topics, on a cluster (default: the Repository's namespace)")
	preview := addPreviewFlag(cmd)
	return func() string { return "&namespace=" + url.QueryEscape(*namespace) + preview.query() }
}

func publishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "publish TOPIC",
		Short:   "Send standard input to gitfn's own broker",
		Long:    "Send standard input, byte for byte, as one message to gitfn's own broker. Returns once it is on disk.",
		Example: `  echo '{"id": 7}' | gitfn publish orders`,
		Args:    oneTopic(false),
	}
	headers := cmd.Flags().StringArrayP("header", "H", nil, "a header, as 'Name: value'; can be repeated")
	topics := addTopicsFlags(cmd)
	return clientCommand(cmd, func(ctx context.Context, s server, args []string) (err error) {
		message := protocol.Message{Header: map[string][]string{}}
		for _, header := range *headers {
			name, value, err := splitHeader(header)
			if err != nil {
				return err
			}
			message.Header[name] = append(message.Header[name], value)
		}
		if message.Body, err = readMessage(ctx); err != nil {
			return err
		}
		return s.Call(ctx, http.MethodPost, s.Path("publish", args[0])+topics(), message, nil)
	})
}

// readMessage reads standard input, which Ctrl-C would not interrupt by itself.
func readMessage(ctx context.Context) ([]byte, error) {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprintln(os.Stderr, "Type the message, and end it with Ctrl-D.")
	}
	body, err := interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, protocol.MaxMessage+1)) })
	if len(body) > protocol.MaxMessage {
		return nil, protocol.ErrMessageTooLarge
	}
	return body, err
}

func messagesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "messages TOPIC",
		Short: "Show what a topic of gitfn's own broker holds",
		Long: `Show what a topic of gitfn's own broker holds, oldest first. It takes nothing away from any trigger.

With -o json, each message is one line, and its body is in base64.`,
		Example: "  gitfn messages orders.failed\n  gitfn messages 'orders.>' -o json",
		Args:    oneTopic(true),
	}
	asJSON, topics := addOutputFlag(cmd), addTopicsFlags(cmd)
	return clientCommand(cmd, func(ctx context.Context, s server, args []string) error {
		resp, err := s.Do(ctx, http.MethodGet, s.Path("messages", args[0])+topics(), nil)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if *asJSON {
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
			fmt.Printf("--- %s %s %s\n", harmless(message.Topic), message.Position, message.Time.Local().Format(time.DateTime))
			for _, name := range slices.Sorted(maps.Keys(message.Header)) {
				fmt.Printf("%s: %s\n", name, harmless(strings.Join(message.Header[name], ", ")))
			}
			fmt.Printf("\n%s\n", harmless(strings.TrimRight(string(message.Body), "\r\n")))
		}
	})
}

// harmless quotes what could steer a terminal.
func harmless(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) && r != '\n' && r != '\t' }) {
		return strconv.Quote(text)
	}
	return text
}
