//go:build screenshot

package dashboard

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"gitfn.dev/gitfn/test/support/harness"
)

const checkout = `module.exports = async ({ request }) => {
  const { items = [] } = request.body;
  const total = items.reduce((sum, item) => sum + item.price, 0);
  return { status: 201, body: { total } };
};
`

// TestScreenshot makes the manual's picture.
func TestScreenshot(t *testing.T) {
	s := start(t)
	s.repo.Write("specs/shop.yaml", harness.Environment("node")+harness.Object("Function", "checkout", "environment: node", "path: ../functions/checkout.js", "route: POST /orders"))
	s.repo.Write("functions/checkout.js", checkout)
	s.Wait(s.repo.CommitAndPush("Take orders"))
	s.repo.Write("functions/checkout.js", strings.Replace(checkout, "item.price, 0)", "item.price * item.count, 0", 1))
	s.repo.CommitAndPush("Count each item at checkout")

	page := s.open(t, s.printedLink())
	page.See(".verdict", "was rejected", "SyntaxError", "functions/checkout.js:3")
	page.See(".excerpt mark", "item.count")
	height, err := strconv.Atoi(page.Eval(`Math.round(document.querySelector(".verdict").getBoundingClientRect().bottom) + 19`))
	if err != nil {
		t.Fatal(err)
	}
	page.Resize(1040, height)
	if err := os.WriteFile(harness.Path("docs", "dashboard.png"), page.Screenshot(), 0o644); err != nil {
		t.Fatal(err)
	}
}
