//! tokio's traits.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

use super::{AsyncReader, AsyncWriter};
use crate::Flush;

impl<R: AsyncRead + Unpin> AsyncBufRead for AsyncReader<R> {
    fn poll_fill_buf(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        self.get_mut().poll_fill(context, |input, context, room| {
            let mut room = ReadBuf::new(room);
            Pin::new(input).poll_read(context, &mut room).map_ok(|()| room.filled().len())
        })
    }

    fn consume(mut self: Pin<&mut Self>, len: usize) {
        self.take_output(len);
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for AsyncReader<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        room: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let output = ready!(self.as_mut().poll_fill_buf(context))?;
        let len = output.len().min(room.remaining());
        room.put_slice(&output[..len]);
        self.take_output(len);
        Poll::Ready(Ok(()))
    }
}

impl<W: AsyncWrite + Unpin> AsyncWrite for AsyncWriter<W> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        input: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_take(context, input, write)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context, Flush::Sync, write))?;
        Pin::new(AsyncWriter::get_mut(&mut self)).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context, Flush::Finish, write))?;
        Pin::new(AsyncWriter::get_mut(&mut self)).poll_shutdown(context)
    }
}

fn write<W: AsyncWrite + Unpin>(
    output: &mut W,
    context: &mut Context<'_>,
    bytes: &[u8],
) -> Poll<io::Result<usize>> {
    Pin::new(output).poll_write(context, bytes)
}
