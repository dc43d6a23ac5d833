package cli

import (
	"context"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
)

func rootKeyCommands() *cli.Command {
	return group("root", "Look after the key that encrypts the state",
		group("keyring", "List and rotate the keys", keyringListCommand(), keyringRotateCommand()))
}

func keyringListCommand() *cli.Command {
	return clientCommand(&cli.Command{Name: "list", Usage: "List the keys", Flags: []cli.Flag{jsonFlag(), verboseFlag()}}, 0, 0, (*client).keyringList)
}

func (c *client) keyringList(ctx context.Context) error {
	return show(ctx, c, "/v1/operator/keyring/keys", func(keys []api.RootKeyMeta) {
		var rows []row
		encrypted := false
		for _, key := range keys {
			rows = append(rows, row{c.id(key.KeyID), string(key.State), moment(time.Unix(0, key.CreateTime))})
			encrypted = encrypted || key.State == api.RootKeyStateActive
		}
		c.listing("keys", row{"Key", "State", "Created"}, rows)
		if !encrypted {
			c.warn("the state is not encrypted yet; `berth operator root keyring rotate` does that, or says what is in the way")
		}
	})
}

func keyringRotateCommand() *cli.Command {
	always := func(name string) cli.Flag { return &cli.BoolFlag{Name: name, Hidden: true} } // Nomad's, for what Berth always does.
	return clientCommand(&cli.Command{
		Name: "rotate", Usage: "Encrypt the state with a new key", Flags: []cli.Flag{always("full"), always("now"), verboseFlag()},
	}, 0, 0, (*client).keyringRotate)
}

func (c *client) keyringRotate(ctx context.Context) error {
	reply, err := put[struct{ Key api.RootKeyMeta }](ctx, c, "/v1/operator/keyring/rotate", struct{}{})
	if err != nil {
		return err
	}
	c.say("Key %s is active, and every server has it", c.id(reply.Key.KeyID))
	c.say("Back up server/keyring in a server's data directory now: later snapshots cannot be restored without this key.")
	return nil
}
