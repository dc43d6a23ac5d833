package templating

import (
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/sprig/v3"

	"github.com/berth-project/berth/internal/problem"
)

// sprigPrefix marks the functions of Sprig. consul-template offers only those that
// read neither the environment nor the network.
const sprigPrefix = "sprig_"

// offered are Go's own functions, and those of consul-template that compute, or read
// what a task may know. One that a new version of the library adds is refused until
// it is listed here.
var offered = strings.Fields(`and call eq ge gt html index js le len lt ne not or print printf println slice urlquery

	add base64Decode base64Encode base64URLDecode base64URLEncode byKey byMeta byPort byTag contains containsAll
	containsAny containsNone containsNotAll divide env envOrDefault explode explodeMap hmacSHA256Hex in indent join
	loop maximum md5sum mergeMap mergeMapWithOverride minimum modulo multiply mustEnv parseBool parseFloat parseInt
	parseJSON parseUint parseYAML regexMatch regexReplaceAll replaceAll scratch sha256Hex spew_sdump spew_sprintf
	split splitToMap subtract timestamp toJSON toJSONPretty toLower toTOML toTitle toUnescapedJSON
	toUnescapedJSONPretty toUpper toYAML trim trimPrefix trimSpace trimSuffix

	key keyExists keyOrDefault ls nomadService nomadServices nomadVar nomadVarExists nomadVarList nomadVarListSafe
	safeLs safeTree service services sockaddr tree`)

// Functions returns the names that a template may call, apart from Sprig's.
func Functions() []string { return slices.Clone(offered) }

// withheld are the library's other functions, each with the end of a sentence about it.
var withheld = []struct{ names, why string }{
	{"caLeaf caRoots connect", "needs Consul Connect, which is not supported yet"},
	{"datacenters exportedServices node nodes partitions peerings", "is not supported yet; of Consul, a template can read keys and services"},
	{"pkiCert secret secrets", "needs Vault, which is not supported yet"},
	{"file writeToFile", "is not allowed, since it reaches the node's files"},
	{"plugin", "is not allowed, since it runs a program on the node"},
	{"spew_dump spew_printf", "is not allowed, since it writes to the agent's output; use spew_sdump or spew_sprintf"},
	{"executeTemplate", `is not allowed, since nothing bounds its recursion; use {{ template "NAME" }}`},
}

func checkFunction(name string) error {
	if rest, ok := strings.CutPrefix(name, sprigPrefix); ok && sprig.HermeticTxtFuncMap()[rest] != nil || slices.Contains(offered, name) {
		return nil
	}
	for _, group := range withheld {
		if slices.Contains(strings.Fields(group.names), name) {
			return fmt.Errorf("function %q %s", name, group.why)
		}
	}
	hint := problem.Suggest(name, offered)
	if hint == "" {
		hint = "; if the braces are meant for another program, set left_delimiter and right_delimiter"
	}
	return fmt.Errorf("unknown function %q%s", name, hint)
}
