//! A store of blobs behind two procedures. The bytes move in bulk, and the handlers reply later.

use std::{
    collections::HashMap,
    process,
    sync::{Arc, Mutex},
    thread,
};

use wd_rpc::{
    BulkHandle, Caller, Destination, Endpoint, Error, ErrorKind, Node, Procedure, Region, Result,
    Source,
};

const SAVE: Procedure<(String, BulkHandle, u32), ()> = Procedure::new(1, 1, 0);
const LOAD: Procedure<(String, BulkHandle), ()> = Procedure::new(1, 1, 1);

#[derive(Clone, Default)]
struct Store(Arc<Mutex<HashMap<String, Arc<Region>>>>);

impl Store {
    fn save(&self, caller: &Caller, name: String, from: BulkHandle, len: u32) -> Result<()> {
        if len > 1 << 26 {
            return Err(Error::new(ErrorKind::Limit, "a blob has at most 64 MiB"));
        }
        let mut finished = caller.get(from, .., Region::from(vec![0; len as usize]))?.wait();
        finished.result?;
        self.0.lock().unwrap().insert(name, Arc::new(finished.regions.remove(0)));
        Ok(())
    }

    fn find(&self, name: &str) -> Result<Source> {
        let blob = self.0.lock().unwrap().get(name).cloned();
        blob.map(Source::from).ok_or(Error::new(ErrorKind::InvalidSetting, "no such blob"))
    }
}

fn serve(uri: &str) -> Result<Node> {
    let (node, store) = (Node::builder().listen(uri).build()?, Store::default());
    let saver = store.clone();
    node.register(SAVE, move |(name, from, len), reply| {
        let store = saver.clone();
        thread::spawn(move || {
            let result = store.save(reply.caller(), name, from, len);
            reply.finish(result);
        });
    })?;
    node.register(LOAD, move |(name, to), reply| {
        let put = store
            .find(&name)
            .and_then(|blob| reply.caller().put(to, blob.timeout(reply.time_left())));
        thread::spawn(move || reply.finish(put.and_then(|put| put.wait().result).map(drop)));
    })?;
    node.context(0).run_in_background()?;
    Ok(node)
}

fn main() -> Result<()> {
    // This would be another process, or with tcp://HOST:PORT another machine.
    let uri = format!("shm://store-{}", process::id());
    let _server = serve(&uri)?;

    let (client, store, len) =
        (Node::builder().build()?.context(0), Endpoint::new(&uri)?, 10 << 20);
    let (from, _exposure) = client.bulk_source(&store, vec![7; len])?;
    client.call(&store, SAVE, &("weights".into(), from, len as u32))?;

    let room = Destination::from(Region::new(len)?).on_chunk(|chunk| {
        println!("{} bytes are here", chunk.offset() + chunk.len() as u64);
        Ok(())
    });
    let (to, transfer) = client.bulk_destination(&store, room)?;
    client.call(&store, LOAD, &("weights".into(), to))?;
    let finished = transfer.wait();
    println!("loaded {} bytes", finished.result?.bytes);
    assert!(finished.regions[0].iter().all(|&byte| byte == 7));
    Ok(())
}
