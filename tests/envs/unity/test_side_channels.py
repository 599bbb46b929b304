from tiltyard.envs.unity.side_channels import IncomingMessage, OutgoingMessage

WIRE = bytes.fromhex("01 feffffff 0000c03f 02000000 6869 02000000 0000803f 00000040")


def test_values_are_written_as_unity_reads_them():
    message = OutgoingMessage()
    message.write_bool(True)
    message.write_int32(-2)
    message.write_float32(1.5)
    message.write_string("hi")
    message.write_float32_list([1, 2])
    assert message.buffer == WIRE


def test_values_are_read_in_order_and_then_default():
    message = IncomingMessage(WIRE)
    readers = [
        message.read_bool,
        message.read_int32,
        message.read_float32,
        message.read_string,
        message.read_float32_list,
    ]
    assert [read() for read in readers] == [True, -2, 1.5, "hi", [1, 2]]
    defaults = [True, 7, 0.25, "none", [3]]
    assert [read(value) for read, value in zip(readers, defaults, strict=True)] == defaults
    assert message.get_raw_bytes() == WIRE
