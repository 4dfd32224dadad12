//! futures-io's traits.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_io::{AsyncBufRead, AsyncRead, AsyncWrite};

use super::{AsyncReader, AsyncWriter};
use crate::Flush;

impl<R: AsyncRead + Unpin> AsyncBufRead for AsyncReader<R> {
    fn poll_fill_buf(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        self.get_mut()
            .poll_fill(context, |input, context, room| Pin::new(input).poll_read(context, room))
    }

    fn consume(mut self: Pin<&mut Self>, len: usize) {
        self.take_output(len);
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for AsyncReader<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        room: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let len = io::Read::read(&mut ready!(self.as_mut().poll_fill_buf(context))?, room)?;
        self.take_output(len);
        Poll::Ready(Ok(len))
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

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context, Flush::Finish, write))?;
        Pin::new(AsyncWriter::get_mut(&mut self)).poll_close(context)
    }
}

fn write<W: AsyncWrite + Unpin>(
    output: &mut W,
    context: &mut Context<'_>,
    bytes: &[u8],
) -> Poll<io::Result<usize>> {
    Pin::new(output).poll_write(context, bytes)
}
