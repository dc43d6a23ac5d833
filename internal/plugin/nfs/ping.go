package nfs

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
)

// nullCall asks NFS for its procedure 0, which does nothing (RFC 5531, sections 9 and 11).
type nullCall struct {
	Mark, XID, Type, RPCVersion, Program, Version, Procedure uint32
	Credential, Verifier                                     [2]uint32
}

const (
	lastFragment = 1 << 31
	rpcReply     = 1
	nfsProgram   = 100003
)

// ping returns the address at which an RPC server answers. Unlike a mount, it can be
// given up at any moment. A refusal of the version is as good an answer as any.
func ping(ctx context.Context, hostPort string) (netip.Addr, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", hostPort)
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	if deadline, ok := ctx.Deadline(); ok {
		if err := conn.SetDeadline(deadline); err != nil {
			return netip.Addr{}, err
		}
	}

	call := nullCall{XID: 1, RPCVersion: 2, Program: nfsProgram, Version: 4}
	call.Mark = lastFragment | uint32(binary.Size(call)-binary.Size(call.Mark))
	if err := binary.Write(conn, binary.BigEndian, call); err != nil {
		return netip.Addr{}, err
	}
	var reply struct{ Mark, XID, Type uint32 }
	if err := binary.Read(conn, binary.BigEndian, &reply); err != nil {
		return netip.Addr{}, err
	}
	if reply.XID != call.XID || reply.Type != rpcReply {
		return netip.Addr{}, errors.New("what listens there is not an NFS server")
	}
	peer, err := netip.ParseAddrPort(conn.RemoteAddr().String())
	return peer.Addr(), err
}
