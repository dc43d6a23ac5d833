package model_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/model"
)

func TestScrub(t *testing.T) {
	secrets := model.Secrets{"key": "s3cret", "longer": "s3cret-and-more", "pin": "42", "quoted": `a"b\c`, "empty": ""}
	flags := model.MountFlags{"noatime", "vers=4", "user=bob,password=hunter2", "baretoken"}
	for said, shown := range map[string]string{
		"login s3cret-and-more, then s3cret": "login [REDACTED], then [REDACTED]",
		"pin 42 on port 4242":                "pin [REDACTED] on port 4242",
		`got "a\"b\\c"`:                      `got "[REDACTED]"`,
		"mount -o noatime,vers=4 on ext4":    "mount -o noatime,vers=[REDACTED] on ext4",
		"-o user=bob,password=hunter2":       "-o user=[REDACTED]",
		"hunter2 and baretoken are wrong":    "[REDACTED] and [REDACTED] are wrong",
		"no space left":                      "no space left",
	} {
		assert.Equal(t, shown, model.Scrub(said, secrets, flags))
	}
}

func TestPrintingShowsNoValue(t *testing.T) {
	assert.Equal(t, "a,b", fmt.Sprint(model.Secrets{"b": "x", "a": "y"}))
	assert.Equal(t, "ro,password=[REDACTED],[REDACTED]", fmt.Sprint(model.MountFlags{"ro,password=a,b", "token"}))
}
