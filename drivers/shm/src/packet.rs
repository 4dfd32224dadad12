//! What travels on the socket: a kind and a value, each of 8 little-endian bytes.

/// The version of the packets and of the layout of shared memory. `Hello` and the refusals never
/// change.
pub const VERSION: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    /// The caller's first packet, with the descriptor of the rings.
    Hello { version: u64 },
    /// The listener refuses, since it speaks this version.
    WrongVersion { version: u64 },
    /// The listener refuses, since it admits only this user.
    WrongUser { user: u64 },
    /// Wakes the peer, and has no other effect.
    Wake,
    /// Comes with the descriptor of a region.
    Offer { key: u64 },
    /// Ends an offer.
    Withdraw { key: u64 },
}

impl Packet {
    pub const LEN: usize = 16;

    pub fn encode(self) -> [u8; Self::LEN] {
        let (kind, value): (u64, u64) = match self {
            Self::Hello { version } => (1, version),
            Self::WrongVersion { version } => (2, version),
            Self::WrongUser { user } => (3, user),
            Self::Wake => (4, 0),
            Self::Offer { key } => (5, key),
            Self::Withdraw { key } => (6, key),
        };
        (u128::from(value) << 64 | u128::from(kind)).to_le_bytes()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let both = u128::from_le_bytes(bytes.try_into().ok()?);
        let value = (both >> 64) as u64;
        Some(match both as u64 {
            1 => Self::Hello { version: value },
            2 => Self::WrongVersion { version: value },
            3 => Self::WrongUser { user: value },
            4 => Self::Wake,
            5 => Self::Offer { key: value },
            6 => Self::Withdraw { key: value },
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_never_changes() {
        let packets = [
            (Packet::Hello { version: VERSION }, 1),
            (Packet::WrongVersion { version: 9 }, 9),
            (Packet::WrongUser { user: 9 }, 9),
            (Packet::Wake, 0),
            (Packet::Offer { key: 9 }, 9),
            (Packet::Withdraw { key: 9 }, 9),
        ];
        for (kind, (packet, value)) in (1..).zip(packets) {
            let bytes = [kind, 0, 0, 0, 0, 0, 0, 0, value, 0, 0, 0, 0, 0, 0, 0];
            assert_eq!((packet.encode(), Packet::decode(&bytes)), (bytes, Some(packet)));
        }
        assert_eq!(Packet::decode(&7_u128.to_le_bytes()), None);
    }
}
