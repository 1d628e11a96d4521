package trigger

import (
	"context"
	"errors"
	"testing"

	"gitfn.dev/gitfn/internal/protocol"
)

func TestFailedWorkWaitsForABrokerOnlyIfThereIsOne(t *testing.T) {
	if err := (&Loop{Fail: protocol.NoQueue.Fail}).List(t.Context(), protocol.Failure{}); err != nil {
		t.Errorf("with no broker, the trigger would wait for ever: %v", err)
	}
	away := func(context.Context, protocol.Failure) error { return errors.New("it is away") }
	if (&Loop{Fail: away}).List(t.Context(), protocol.Failure{}) == nil {
		t.Error("the work was dropped during an outage")
	}
}
