package csiclient

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// CSI 1.13 removed VolumeCondition, which older plugins still advertise and send.
const (
	oldControllerCondition = 11
	oldNodeCondition       = 4

	conditionField protowire.Number = 2
	abnormalField  protowire.Number = 1
	messageField   protowire.Number = 2
)

// oldCondition reads the VolumeCondition among a message's unknown fields.
func oldCondition(m proto.Message) (abnormal bool, message string) {
	condition, _ := protowire.ConsumeBytes(rawField(m.ProtoReflect().GetUnknown(), conditionField, protowire.BytesType))
	flag, _ := protowire.ConsumeVarint(rawField(condition, abnormalField, protowire.VarintType))
	message, _ = protowire.ConsumeString(rawField(condition, messageField, protowire.BytesType))
	return flag != 0, message
}

// rawField returns the encoded value of a field, or nil if it is absent or the encoding is broken.
func rawField(encoded []byte, want protowire.Number, kind protowire.Type) []byte {
	for len(encoded) > 0 {
		number, found, length := protowire.ConsumeField(encoded)
		if length < 0 {
			return nil
		}
		if number == want && found == kind {
			_, _, tag := protowire.ConsumeTag(encoded)
			return encoded[tag:length]
		}
		encoded = encoded[length:]
	}
	return nil
}
