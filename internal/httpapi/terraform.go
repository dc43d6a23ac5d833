package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/problem"
)

// terraformReads are the routes by which Terraform learns whether a thing still exists.
var terraformReads = []string{"/v1/job/{id}", "/v1/job/{id}/submission", "/v1/job/{id}/allocations", "/v1/volume/csi/{id}", "/v1/plugin/csi/{id}"}

// unmistakable breaks up any "404" in the failure of such a read, as in a server's name or a port.
// Terraform takes those digits anywhere for proof that the thing is gone, and forgets it.
func unmistakable(r *http.Request, code problem.Code, text string) string {
	if r.Method != http.MethodGet || code == problem.NotFound || !slices.Contains(terraformReads, r.Pattern) {
		return text
	}
	for strings.Contains(text, "404") {
		text = strings.ReplaceAll(text, "404", "4-04")
	}
	return text
}
